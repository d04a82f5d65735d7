import { setTimeout as sleep } from 'node:timers/promises'
import { Client, credentials, Metadata, type StatusObject, status } from '@grpc/grpc-js'
import { errorMessage } from '../../core/text.js'

const FIRST_RETRY_MS = 200
const LAST_RETRY_MS = 5000
const FINAL_STATUSES = [status.INVALID_ARGUMENT, status.UNIMPLEMENTED]

export interface WorkloadWatcher {
  /** May throw, which keeps the last good state. */
  onMessage(message: Buffer): void
  /** The workload is no longer entitled to what it was given. */
  onDenied(): void
  onError(error: string): void
}

const same = (bytes: Buffer) => bytes

/** Follows one of the Workload API's streams, reconnecting until `signal` aborts or retrying is pointless. */
export async function watchWorkloadApi(
  socket: string,
  method: 'FetchX509SVID' | 'FetchJWTBundles',
  watcher: WorkloadWatcher,
  signal: AbortSignal,
): Promise<void> {
  const metadata = new Metadata()
  metadata.set('workload.spiffe.io', 'true')
  let delay = FIRST_RETRY_MS

  while (!signal.aborted) {
    const client = new Client(socket.replace(/^tcp:\/\//, ''), credentials.createInsecure(), {
      'grpc.enable_http_proxy': 0,
      'grpc.use_local_subchannel_pool': 1,
    })
    const call = client.makeServerStreamRequest(`/SpiffeWorkloadAPI/${method}`, same, same, Buffer.alloc(0), metadata)
    const cancel = () => call.cancel()
    signal.addEventListener('abort', cancel)
    call.on('data', (message: Buffer) => {
      try {
        watcher.onMessage(message)
        delay = FIRST_RETRY_MS
      } catch (error) {
        watcher.onError(errorMessage(error))
      }
    })
    const { code, details } = await new Promise<StatusObject>((resolve) =>
      call.on('status', resolve).on('error', () => {}),
    )
    signal.removeEventListener('abort', cancel)
    client.close()
    if (signal.aborted) return

    if (code === status.PERMISSION_DENIED) watcher.onDenied()
    if (code !== status.OK) watcher.onError(`${method} ended with ${status[code]}: ${details}`)
    if (FINAL_STATUSES.includes(code)) return
    await sleep(delay, undefined, { signal }).catch(() => {})
    delay = Math.min(delay * 2, LAST_RETRY_MS)
  }
}
