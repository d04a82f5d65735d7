// HTTP/2 by hand, for what no client library would send.
export const FRAME = { data: 0, headers: 1, settings: 4, goaway: 7 }

export function frame(type, flags, stream, payload = Buffer.alloc(0)) {
  const head = Buffer.alloc(9)
  head.writeUIntBE(payload.length, 0, 3)
  head.set([type, flags], 3)
  head.writeUInt32BE(stream, 5)
  return Buffer.concat([head, payload])
}

/** Each field is a plain literal. */
export const headerBlock = (fields) =>
  Buffer.concat(
    Object.entries({ ':method': 'GET', ':scheme': 'https', ':authority': 'a', ...fields }).map(([name, value]) =>
      Buffer.from([0, name.length, ...Buffer.from(name), value.length, ...Buffer.from(value)]),
    ),
  )

export const PREFACE = Buffer.concat([Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'), frame(FRAME.settings, 0, 0)])
