// A command is defined in `cli/commands/NAME/command.ts` and carried out by `run.ts` in the same folder. The functions
// here join the two. A handler is loaded only when its command runs, which keeps `oakum --help` and completion fast.

import { Command, type CommandUnknownOpts } from "@commander-js/extra-typings";

/** The options that commander passes to a command's handler, inferred from the command's flags. */
export type OptionsOf<C> = C extends Command<infer _Arguments, infer Options> ? Readonly<Options> : never;

/** A handler receives the command's arguments in order, then its options, and then the command itself. */
type HandlerOf<C> =
  C extends Command<infer Arguments, infer Options>
    ? (...parameters: [...Arguments, Options, CommandUnknownOpts]) => void | Promise<void>
    : never;

type UntypedHandler = (...parameters: unknown[]) => void | Promise<void>;

/** Each subcommand's key is the name under which `run.ts` exports its handler. */
type Subcommands = Readonly<Record<string, CommandUnknownOpts>>;

/** A command that does nothing but hold subcommands, such as `oakum token`. */
export type CommandGroup<S extends Subcommands> = Readonly<{ name: string; description: string; subcommands: S }>;

export function defineGroup<S extends Subcommands>(name: string, description: string, subcommands: S): CommandGroup<S> {
  return { name, description, subcommands };
}

function attachHandler(command: CommandUnknownOpts, load: () => Promise<unknown>): CommandUnknownOpts {
  return command.action(async (...parameters) => {
    // The signatures of `withHandler` and `withHandlers` have already checked the handler against the command.
    const handler = (await load()) as UntypedHandler;
    await handler(...parameters);
  });
}

/** Makes a command call the `run` function of the module that `load` imports. */
export function withHandler<C extends CommandUnknownOpts>(
  command: C,
  load: () => Promise<Readonly<{ run: NoInfer<HandlerOf<C>> }>>,
): CommandUnknownOpts {
  return attachHandler(command, async () => (await load()).run);
}

/** Builds a group's command. The module that `load` imports must export one handler for each subcommand. */
export function withHandlers<S extends Subcommands>(
  group: CommandGroup<S>,
  load: () => Promise<NoInfer<{ readonly [Key in keyof S]: HandlerOf<S[Key]> }>>,
): CommandUnknownOpts {
  const parent = new Command(group.name).description(group.description);
  for (const [key, subcommand] of Object.entries(group.subcommands)) {
    parent.addCommand(attachHandler(subcommand, async () => (await load())[key]));
  }
  return parent;
}
