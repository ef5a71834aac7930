// What the dashboard's server and its script in the browser agree on.

/** Data that oakum has not confirmed for this long is no longer called live. */
export const SILENCE_MS = 10_000;

/** A page is sent as a tree and never as markup, so no text in it can become an element. */
export type PageContent = string | Tag;
export type Tag = Readonly<{
  name: string;
  /** Distinguishes the tag from its siblings, so that its element follows it when they change places. */
  key?: string;
  attributes: Readonly<Record<string, string>>;
  children: PageContent[];
}>;

export type RenderedPage = Readonly<{ title: string; content: PageContent[] }>;

/**
 * One message of the live stream. They come about every second, so that the browser can tell a quiet fleet from a
 * frozen server.
 */
export type Frame = Readonly<{
  project: string;
  /** How long ago oakum last confirmed the data. It is an age and not a time, as the browser's clock may differ. */
  ageMs: number;
  /** Why oakum cannot be reached, or an empty string. */
  lost: string;
  /** The page is left out if it has not changed since the previous frame. */
  page?: RenderedPage;
}>;
