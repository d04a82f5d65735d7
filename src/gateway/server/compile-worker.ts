// Compiles one policy away from the event loop.
import { parentPort, workerData } from 'node:worker_threads'
import { policyOrDenies } from '../../policy/load.js'

parentPort?.postMessage(policyOrDenies(workerData))
