// HTTP/2 by hand, for what no client library would send.
import { once } from 'node:events'

export const FRAME = { data: 0, headers: 1, settings: 4, goaway: 7 }

export function frame(type, flags, stream, payload = Buffer.alloc(0)) {
  const head = Buffer.alloc(9)
  head.writeUIntBE(payload.length, 0, 3)
  head.set([type, flags], 3)
  head.writeUInt32BE(stream, 5)
  return Buffer.concat([head, payload])
}

/** With its length, of which HPACK fits up to 126 in the first byte. */
const literal = (text) => [...(text.length < 127 ? [text.length] : [127, text.length - 127]), ...Buffer.from(text)]

/** Each field is a plain literal of under 255 bytes. */
export const headerBlock = (fields) =>
  Buffer.concat(
    Object.entries({ ':method': 'GET', ':scheme': 'https', ':authority': 'a', ...fields }).map(([name, value]) =>
      Buffer.from([0, ...literal(name), ...literal(value)]),
    ),
  )

export const PREFACE = Buffer.concat([Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'), frame(FRAME.settings, 0, 0)])

/** Opens HTTP/2 on a socket, and collects the frames that come. */
export async function beginHttp2(socket) {
  const frames = []
  let unread = Buffer.alloc(0)
  socket.on('data', (chunk) => {
    unread = Buffer.concat([unread, chunk])
    while (unread.length >= 9 && unread.length >= 9 + unread.readUIntBE(0, 3)) {
      const end = 9 + unread.readUIntBE(0, 3)
      frames.push({ type: unread[3], stream: unread.readUInt32BE(5), payload: unread.subarray(9, end) })
      unread = unread.subarray(end)
    }
  })
  socket.write(PREFACE)
  await once(socket, 'data')
  return { socket, frames }
}
