/** Judges members by their latest checks. A member is unhealthy until it has first passed one. */
export class MemberHealth {
  readonly #maxFailures: number;
  #failuresInARow = new Map<string, number>();

  /** A member is unhealthy after `maxFailures` failed checks in a row. */
  constructor(maxFailures: number) {
    this.#maxFailures = maxFailures;
  }

  /** Checks the members at the same time, and resolves to the healthy ones. It forgets all other members. */
  async check(members: readonly string[], passes: (member: string) => Promise<boolean>): Promise<string[]> {
    const countFailures = async (member: string): Promise<[string, number]> => {
      const before = this.#failuresInARow.get(member) ?? this.#maxFailures;
      return [member, (await passes(member)) ? 0 : before + 1];
    };
    const counts = await Promise.all(members.map(countFailures));
    this.#failuresInARow = new Map(counts);
    return counts.filter(([, failures]) => failures < this.#maxFailures).map(([member]) => member);
  }
}
