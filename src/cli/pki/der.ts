// The few ASN.1 values that a certificate is made of.
import forge from 'node-forge'

const { asn1 } = forge
export type Value = forge.asn1.Asn1

const primitive = (type: forge.asn1.Type, bytes: Buffer): Value =>
  asn1.create(asn1.Class.UNIVERSAL, type, false, bytes.toString('binary'))

export const encode = (value: Value): Buffer => Buffer.from(asn1.toDer(value).getBytes(), 'binary')
export const decode = (bytes: Buffer): Value => asn1.fromDer(bytes.toString('binary'))

export const sequence = (...items: Value[]): Value => asn1.create(asn1.Class.UNIVERSAL, asn1.Type.SEQUENCE, true, items)
export const set = (...items: Value[]): Value => asn1.create(asn1.Class.UNIVERSAL, asn1.Type.SET, true, items)
export const explicit = (tag: number, item: Value): Value => asn1.create(asn1.Class.CONTEXT_SPECIFIC, tag, true, [item])
export const implicit = (tag: number, bytes: Buffer): Value =>
  asn1.create(asn1.Class.CONTEXT_SPECIFIC, tag, false, bytes.toString('binary'))

export const nothing = (): Value => primitive(asn1.Type.NULL, Buffer.alloc(0))
export const yes = (): Value => primitive(asn1.Type.BOOLEAN, Buffer.of(0xff))
export const integer = (bytes: Buffer): Value => primitive(asn1.Type.INTEGER, bytes)
export const octets = (bytes: Buffer): Value => primitive(asn1.Type.OCTETSTRING, bytes)
export const text = (value: string): Value => primitive(asn1.Type.UTF8, Buffer.from(value))
export const oid = (dotted: string): Value =>
  primitive(asn1.Type.OID, Buffer.from(asn1.oidToDer(dotted).getBytes(), 'binary'))
export const bits = (bytes: Buffer, unusedBits = 0): Value =>
  primitive(asn1.Type.BITSTRING, Buffer.concat([Buffer.of(unusedBits), bytes]))

/** RFC 5280 writes a year before 2050 with two digits, and a later one with four. */
export const time = (date: Date): Value =>
  date.getUTCFullYear() < 2050
    ? primitive(asn1.Type.UTCTIME, Buffer.from(asn1.dateToUtcTime(date)))
    : primitive(asn1.Type.GENERALIZEDTIME, Buffer.from(asn1.dateToGeneralizedTime(date)))
