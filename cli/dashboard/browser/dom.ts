// The part of the DOM that the page uses. TypeScript's own `dom` library cannot be had for one folder: it would make
// `name`, `status` and `location` valid in every file of the services too.

export interface DomNode {
  readonly nodeName: string;
  textContent: string;
  remove(): void;
  replaceWith(node: DomNode): void;
}

export interface DomElement extends DomNode {
  readonly childNodes: Iterable<DomNode>;
  hidden: boolean;
  value: string;
  append(node: DomNode): void;
  getAttribute(name: string): string | null;
  getAttributeNames(): string[];
  setAttribute(name: string, value: string): void;
  removeAttribute(name: string): void;
  addEventListener(type: "input", listener: () => void): void;
}

export interface LiveStream {
  readonly readyState: number;
  readonly CLOSED: number;
  addEventListener(type: "message" | "error", listener: (event: Readonly<{ data: string }>) => void): void;
  close(): void;
}

interface Browser {
  readonly document: {
    title: string;
    readonly hidden: boolean;
    readonly body: DomElement;
    getElementById(id: string): DomElement | null;
    createElement(name: string): DomElement;
    createTextNode(text: string): DomNode;
    addEventListener(type: "visibilitychange", listener: () => void): void;
  };
  readonly location: { readonly hash: string; replace(url: string): void };
  readonly EventSource: new (url: string) => LiveStream;
  addEventListener(type: "hashchange", listener: () => void): void;
  scrollTo(x: number, y: number): void;
}

export const browser = globalThis as unknown as Browser;
