// Just enough XML to edit the replies of AWS's query APIs, in which no text holds a bare angle bracket.

/** Returns the outermost elements of a piece of XML, each with its `name`, its `content` and its `whole` text. */
export function elementsOf(xml) {
  const elements = [];
  let depth = 0;
  let opening;
  for (const tag of xml.matchAll(/<(\/?)([\w:]+)[^>]*?(\/?)>/g)) {
    const [text, closes, name, isEmpty] = tag;
    if (isEmpty) continue;
    if (!closes && depth++ === 0) opening = tag;
    if (closes && --depth === 0) {
      const content = xml.slice(opening.index + opening[0].length, tag.index);
      elements.push({ name, content, whole: opening[0] + content + text });
    }
  }
  return elements;
}

/** Returns the content of the first element of this name, at any depth. It must not hold another of the same name. */
export function firstIn(xml, name) {
  return new RegExp(`<${name}>(.*?)</${name}>`, "s").exec(xml)?.[1];
}

/** Replaces each item of the list `listName` with what `edit` returns for it. */
export function editItems(xml, listName, edit) {
  const list = firstIn(xml, listName);
  if (!list) return xml;
  return xml.replace(list, () => elementsOf(list).map(edit).join(""));
}

/** EC2 and Elastic Load Balancing wrap their errors differently. */
export function errorXml(isEc2, code, message) {
  const error = `<Error><Code>${code}</Code><Message>${message}</Message></Error>`;
  return isEc2 ? `<Response><Errors>${error}</Errors></Response>` : `<ErrorResponse>${error}</ErrorResponse>`;
}
