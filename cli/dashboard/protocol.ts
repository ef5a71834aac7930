// What the dashboard's server and its script in the browser agree on.

/** Data that oakum has not confirmed for this long is no longer called live. */
export const SILENCE_MS = 10_000;

/** A page is sent as a tree and never as markup, so no text in it can become an element. */
export type Content = string | Tag;
export type Tag = Readonly<{
  name: string;
  /** Tells it from its siblings, so that its element follows it when they change places. */
  key?: string;
  attributes: Readonly<Record<string, string>>;
  children: Content[];
}>;

export type Page = Readonly<{ title: string; content: Content[] }>;

/** One message of the live stream. One comes about every second, so that the browser can tell quiet from frozen. */
export type Frame = Readonly<{
  project: string;
  /** How long ago oakum last confirmed the data. It is no time of day, as the browser's clock may differ. */
  ageMs: number;
  /** Why oakum cannot be reached, or empty. */
  lost: string;
  /** Left out if it is as last sent. */
  page?: Page;
}>;
