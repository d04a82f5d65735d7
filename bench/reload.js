// What a gateway does on a reload: it holds one policy while a worker compiles the next and hands it over.
import { once } from 'node:events'
import { Worker } from 'node:worker_threads'
import { readPolicyFiles } from '../dist/policy/read.js'

const held = []
for (const folder of process.argv.slice(3)) {
  const workerData = await readPolicyFiles(folder)
  const worker = new Worker(new URL('../dist/gateway/server/compile-worker.js', import.meta.url), { workerData })
  const [{ policy, error }] = await once(worker, 'message')
  if (!policy) throw new Error(error)
  held.push(policy)
}
