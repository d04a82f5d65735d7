import { printable } from '../text.js'

const PLAIN = /^(?!(?:true|false|null)$)[a-z][\w./:-]*(?<!:)$/i

/** For use inside double quotes: also escapes what YAML forbids and what some editors take for a line break. */
export const escaped = (text: string) =>
  printable(text).replace(/[\u2028\u2029\ufeff\ufffe\uffff]/g, (one) => `\\u${one.charCodeAt(0).toString(16)}`)

/** A key or value that reads back as exactly this text, in a block or in brackets. */
export const scalar = (text: string) => (PLAIN.test(text) ? text : escaped(JSON.stringify(text)))
