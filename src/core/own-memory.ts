import { openSync, readSync } from 'node:fs'

const status = Buffer.alloc(4096)
let statusFile: number | undefined

/** The resident set without mapped files, such as a large store, whose pages the kernel takes back when it needs them. */
export function ownMemory(): number {
  if (process.platform !== 'linux') return process.memoryUsage.rss()
  // Kept open, since descriptors may be short when memory is.
  statusFile ??= openSync('/proc/self/status', 'r')
  const text = status.toString('latin1', 0, readSync(statusFile, status, 0, status.length, 0))
  const kiB = /^RssAnon:\s*(\d+)/m.exec(text)?.[1]
  return kiB ? Number(kiB) * 1024 : process.memoryUsage.rss()
}
