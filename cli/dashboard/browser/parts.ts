function findElement<T extends HTMLElement>(id: string, type: new () => T): T {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/** The fixed elements, which every page has. */
export const parts = {
  header: findElement("header", HTMLElement),
  project: findElement("project", HTMLElement),
  filter: findElement("filter", HTMLInputElement),
  connection: findElement("connection", HTMLElement),
  trouble: findElement("trouble", HTMLElement),
  age: findElement("age", HTMLElement),
  cause: findElement("cause", HTMLElement),
  page: findElement("page", HTMLElement),
};
