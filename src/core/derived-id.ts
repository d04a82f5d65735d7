import { hash } from 'node:crypto'

/** A version 8 UUID that is the same on every replica and after every key rotation. */
export const derivedId = (text: string) =>
  hash('sha256', text).replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-a$4-$5')
