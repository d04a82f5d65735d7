// LMDB maps its file and trusts it, so reading a page that has been cut off ends the process with SIGBUS.
// The layouts are those of MDB_page, MDB_meta, MDB_db, MDB_node and MDB_ovpage in the library's mdb.c.
import { closeSync, existsSync, fstatSync, openSync, readSync } from 'node:fs'

/** 64 bits and little-endian. Elsewhere the layouts differ. */
const ARCHITECTURES = ['x64', 'arm64']
const MAGIC = 0xbeefc0de
const DATA_VERSION = 2
const PAGE = { number: 0, flags: 18, lower: 20, body: 24, isBranch: 1, isLeaf: 2, isMeta: 8 }
const META = { magic: 24, version: 28, pageSize: 48, freeTree: 48, mainTree: 96, lastPage: 144, txn: 152, end: 168 }
const TREE = { depth: 6, overflowPages: 24, root: 40 }
const NODE = { flags: 4, keySize: 6, key: 8, isOverflow: 1, isTree: 2 }
const OVERFLOW = { first: 0, count: 16 }

class Damage extends Error {}

/** Why LMDB could not use this file. One that does not exist yet is sound. */
export function damageIn(path: string): string | undefined {
  if (!existsSync(path) || !ARCHITECTURES.includes(process.arch)) return undefined
  const fd = openSync(path, 'r')
  let meta: Buffer | undefined
  try {
    meta = newestMeta(fd)
    checkPages(fd, meta)
    return undefined
  } catch (error) {
    if (!(error instanceof Damage || error instanceof RangeError)) throw error
    // A running gateway reuses pages while they are being read here.
    if (meta && !newestMeta(fd).equals(meta)) return undefined
    return error instanceof Damage ? error.message : 'one of its pages is unreadable'
  } finally {
    closeSync(fd)
  }
}

function read(fd: number, position: number, length: number): Buffer {
  const bytes = Buffer.alloc(length)
  if (readSync(fd, bytes, 0, length, position) < length) throw cutShort(fd)
  return bytes
}

function cutShort(fd: number): Damage {
  const { size } = fstatSync(fd)
  return new Damage(size === 0 ? 'it is empty' : `it has been cut short, at ${size} bytes`)
}

const wide = (bytes: Buffer, at: number) => Number(bytes.readBigUInt64LE(at))

/** The first two pages each describe a commit. */
function newestMeta(fd: number): Buffer {
  const readMeta = (position: number) => {
    const meta = read(fd, position, META.end)
    const isSound =
      meta.readUInt16LE(PAGE.flags) & PAGE.isMeta &&
      meta.readUInt32LE(META.magic) === MAGIC &&
      meta.readUInt16LE(META.version) === DATA_VERSION &&
      meta.readUInt32LE(META.pageSize) >= META.end &&
      meta.readUInt32LE(META.pageSize) <= 65_536
    if (!isSound) throw new Damage('its header is not that of a store')
    return meta
  }
  const first = readMeta(0)
  const second = readMeta(first.readUInt32LE(META.pageSize))
  return wide(second, META.txn) > wide(first, META.txn) ? second : first
}

function checkPages(fd: number, meta: Buffer): void {
  const pageSize = meta.readUInt32LE(META.pageSize)
  const pages = Math.floor(fstatSync(fd).size / pageSize)
  if (pages < 2) throw cutShort(fd)
  // Pages that a commit both took and freed are never written, so a short file is sound unless a tree needs more.
  const isShort = pages <= wide(meta, META.lastPage)

  const visit = (number: number, depth: number, readsLeaves: boolean, descends: boolean) => {
    if (number >= pages) throw cutShort(fd)
    const page = read(fd, number * pageSize, pageSize)
    const kind = depth > 1 ? PAGE.isBranch : PAGE.isLeaf
    if (wide(page, PAGE.number) !== number || !(page.readUInt16LE(PAGE.flags) & kind)) {
      throw new Damage(`page ${number} has been overwritten`)
    }
    if (!descends) return
    for (let slot = 0; slot < page.readUInt16LE(PAGE.lower); slot += 2) {
      const node = page.subarray(PAGE.body + page.readUInt16LE(PAGE.body + slot))
      if (depth === 1) visitValue(node)
      else if (depth > 2 || readsLeaves) visit(node.readUIntLE(0, 6), depth - 1, readsLeaves, true)
      else if (node.readUIntLE(0, 6) >= pages) throw cutShort(fd)
    }
  }
  const visitValue = (node: Buffer) => {
    const flags = node.readUInt16LE(NODE.flags)
    const value = node.subarray(NODE.key + node.readUInt16LE(NODE.keySize))
    if (flags & NODE.isTree) visitTree(value, false)
    else if (flags & NODE.isOverflow && wide(value, OVERFLOW.first) + wide(value, OVERFLOW.count) > pages) {
      throw cutShort(fd)
    }
  }
  const visitTree = (tree: Buffer, holdsTrees: boolean) => {
    const depth = tree.readUInt16LE(TREE.depth)
    const readsLeaves = holdsTrees || wide(tree, TREE.overflowPages) > 0
    if (depth > 0) visit(wide(tree, TREE.root), depth, readsLeaves, holdsTrees || isShort)
  }
  visitTree(meta.subarray(META.freeTree), false)
  visitTree(meta.subarray(META.mainTree), true)
}
