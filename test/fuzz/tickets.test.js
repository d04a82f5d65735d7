import { generateKeyPairSync, randomBytes } from 'node:crypto'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { KeySet } from '../../dist/chain/key-set.js'
import { openTicket, sealTicket } from '../../dist/chain/ticket.js'
import { byteEdits, edit, editBytes, edits, fuzz } from './fuzz.js'

const newKey = (kid) => ({
  kid,
  activeFrom: new Date(0).toISOString(),
  signing: generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ format: 'jwk' }),
  secret: randomBytes(32).toString('base64url'),
})
const keys = new KeySet([newKey('a'), newKey('aa')])
const otherKeys = new KeySet([newKey('a')])
const name = fc.string({ unit: 'binary', maxLength: 8 })
const tickets = fc.record({ callers: fc.array(name), serving: fc.array(name), hops: fc.nat() })

test('a ticket opens only for its holder, under its key set', () =>
  fuzz(fc.tuple(tickets, name, name), ([ticket, holder, other]) => {
    const sealed = sealTicket(keys, holder, ticket, 0)
    expect(openTicket(keys, holder, sealed)).toEqual(ticket)
    expect(openTicket(otherKeys, holder, sealed)).toBeUndefined()
    if (other !== holder) expect(openTicket(keys, other, sealed)).toBeUndefined()
    return true
  }))

test('no other spelling, part or alteration of a ticket opens', () =>
  fuzz(fc.tuple(tickets, edits(fc.constantFrom('', ...'aA.=+/-_ \n')), byteEdits, fc.nat(80)), (input) => {
    const [ticket, inText, inBytes, length] = input
    const sealed = sealTicket(keys, 'retail/orders', ticket, 0)
    const [kid, body] = sealed.split('.')
    const altered = `${kid}.${editBytes(Buffer.from(body, 'base64url'), inBytes).toString('base64url')}`
    for (const text of [edit(sealed, inText), altered, sealed.slice(0, length)]) {
      expect(openTicket(keys, 'retail/orders', text)).toEqual(text === sealed ? ticket : undefined)
    }
    return true
  }))
