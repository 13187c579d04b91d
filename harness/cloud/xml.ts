import type { ApiError } from "./api-error.ts";

const escapeXml = (text: string) => text.replace(/[<>&"']/g, (character) => `&#${character.charCodeAt(0)};`);

export interface XmlElements {
  [name: string]: string | XmlElements;
}

export function xml(elements: XmlElements): string {
  return Object.entries(elements)
    .map(([name, content]) => `<${name}>${typeof content === "string" ? escapeXml(content) : xml(content)}</${name}>`)
    .join("");
}

/** S3 sends the `Error` element alone, and the query services wrap it. */
export const errorElement = ({ type, message }: ApiError): XmlElements => ({ Error: { Code: type, Message: message } });
