// Compiles one policy away from the event loop. A failure reaches the gateway as this worker's error.
import { parentPort, workerData } from 'node:worker_threads'
import { compileOrThrow } from '../../policy/compile.js'

parentPort?.postMessage(compileOrThrow(workerData))
