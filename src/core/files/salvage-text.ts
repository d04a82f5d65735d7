/** What can be made of bytes that may not be UTF-8. Never for a file that is to load. */
export function salvageText(bytes: Uint8Array): string {
  const mark = Buffer.from(bytes.subarray(0, 2)).toString('hex')
  const encoding = mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8'
  // Without its zeros, UTF-16 that has no mark is mostly ASCII.
  return new TextDecoder(encoding).decode(bytes).replaceAll('\0', '').replace(/\r\n?/g, '\n')
}
