// The progress notifications by which a held call keeps its client from timing out.
import { writeJson } from '../../core/json/write.js'
import { type JsonObject, objectOr } from '../../core/json.js'
import { type RpcId, rpcId } from '../http/json-rpc.js'

export const PROGRESS_MS = 1000

export const progressTokenOf = ({ _meta }: JsonObject) => rpcId({ id: objectOr(_meta).progressToken })

/** MCP has progress rise with each notification. It stays just below 0, so that the server's own can follow. */
export const progressOf = (progressToken: RpcId, beat: number, message: string) =>
  writeJson({
    jsonrpc: '2.0',
    method: 'notifications/progress',
    params: { progressToken, progress: -0.001 / beat, message },
  })
