/** A page is sent as a tree and never as markup, so no text in it can become an element. */
export type Content = string | Tag;
export type Tag = Readonly<{ name: string; attributes: Readonly<Record<string, string>>; children: Content[] }>;

/** One message of the live stream. */
export type Frame = Readonly<{
  title: string;
  project: string;
  /** Why oakum cannot be reached. Empty while the page is live. */
  lost: string;
  content: Content[];
}>;
