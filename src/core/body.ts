/** What is sent on. A large one may be in pieces, which are mostly parts of what was received. */
export type Body = string | Buffer | readonly Buffer[]

export const piecesOf = (body: Body): readonly (string | Buffer)[] =>
  typeof body === 'string' || Buffer.isBuffer(body) ? [body] : body

export const sizeOf = (body: Body) => piecesOf(body).reduce((size, piece) => size + Buffer.byteLength(piece), 0)

export const textOf = (body: Body) =>
  String(typeof body === 'string' || Buffer.isBuffer(body) ? body : Buffer.concat(body))
