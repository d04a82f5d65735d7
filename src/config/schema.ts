import { z } from 'zod'
import { closed, digests, duration, list, orEmpty, positiveDuration, section, text } from '../core/files/fields.js'
import { AGENT_NAME, SIMPLE_NAME } from '../core/names.js'
import { approvalsSchema } from './approvals-schema.js'
import { engineSchema } from './engine-schema.js'
import { flag, inputPath, origin, outputPath, trustDomain, whole } from './fields.js'
import { issuerSchema, meshSchema, workloadApiSchema } from './identity-schema.js'
import { outboundSchema, peerSchema } from './outbound-schema.js'
import { GIB, KIB, MIB, size } from './sizes.js'
import { storeSchema } from './store-schema.js'
import { upstreamSchema } from './upstream-schema.js'
import { webOrigin } from './web-origins.js'

/** Stands for the tenant in a multi-tenant issuer's `iss`, as Entra ID writes it. */
export const TENANT_PLACEHOLDER = '{tenantid}'

const port = whole(0, 65_535)
const host = text.default('127.0.0.1')

const partyName = z.string().regex(AGENT_NAME, 'expected tenant/name, as in the policy')

const limitsSchema = closed({
  maxBodyBytes: size(KIB, 256 * MIB).default(16 * MIB),
  maxReplyBytes: size(KIB, 256 * MIB).default(64 * MIB),
  maxBufferedBytes: size(MIB, 64 * GIB).default(192 * MIB),
  headersTimeout: positiveDuration.prefault('10s'),
  bodyTimeout: positiveDuration.prefault('30s'),
  readerTimeout: positiveDuration.prefault('60s'),
  lateReplyTimeout: positiveDuration.prefault('15m'),
  maxConnections: whole(16, 1_000_000)
    .optional()
    .describe(
      'By default 3400, or 2000 with TLS to callers, 1000 with TLS to upstreams, 750 with both. Less if open files are few.',
    ),
  maxHandles: whole(16, 100_000_000)
    .default(100_000)
    .describe("For one agent, from one caller, for one first caller's tenant."),
  maxLateReplies: whole(1, 1_000_000).default(256),
  // Longer than load balancers keep an idle connection, so that they close first.
  idleTimeout: positiveDuration.prefault('75s'),
  keepAliveInterval: positiveDuration.prefault('15s'),
})

/** The format of gateway.yaml, whose paths are relative to `folder`. */
export function configSchema(folder: string) {
  const path = inputPath(folder)
  return closed({
    publicUrl: origin.describe('The address at which callers reach the gateway.'),
    listen: orEmpty(closed({ host, port: port.default(8443), unsafePlaintext: flag })),
    admin: closed({ host, port: port.default(9090) }).optional(),
    console: closed({
      host,
      port: port.default(9091),
      token: digests,
      tls: closed({ cert: path, key: path }).optional(),
      unsafePlaintext: flag,
    }).optional(),
    tls: closed({ cert: path, key: path }).optional(),
    mesh: meshSchema.optional(),
    workloadApi: workloadApiSchema.optional(),
    trustDomains: section(trustDomain, closed({ bundle: path })),
    jwtSvids: closed({ audience: list(text) }).optional(),
    issuers: section(
      z.string().regex(SIMPLE_NAME, 'expected letters, digits, dots, dashes and underscores'),
      issuerSchema(folder),
    ),
    upstreams: section(partyName, upstreamSchema(path)),
    outbound: section(partyName, outboundSchema(path)),
    peers: section(partyName, peerSchema(path)),
    engines: section(
      z.string().regex(SIMPLE_NAME, 'expected letters, digits, dots, dashes and underscores'),
      engineSchema(path),
    ),
    approvals: approvalsSchema.optional(),
    policies: path.prefault('policies'),
    shadowPolicies: path.optional().describe('Judged beside the live policy. It only ever writes to the audit log.'),
    dataDir: outputPath(folder).prefault('data'),
    store: orEmpty(storeSchema(path)),
    shutdown: orEmpty(closed({ delay: duration.prefault('0s'), timeout: positiveDuration.prefault('25s') })),
    keys: path.optional(),
    audit: orEmpty(closed({ file: outputPath(folder).optional() })),
    allowedOrigins: list(webOrigin).describe('Web origins, besides publicUrl, whose pages may call.'),
    limits: orEmpty(limitsSchema),
  })
}

export type Config = z.output<ReturnType<typeof configSchema>>
export type IssuerConfig = Config['issuers'][string]
export type UpstreamConfig = Config['upstreams'][string]
export type MeshConfig = NonNullable<Config['mesh']>
export type Limits = Config['limits']

export const listensWithTls = ({ tls, mesh, workloadApi }: Config) => Boolean(tls ?? (workloadApi && !mesh))

/** Whether a caller can prove a SPIFFE ID by its certificate, to the gateway or to a proxy in front. */
export const takesCertificates = (config: Config) =>
  Boolean(config.mesh) ||
  (listensWithTls(config) && (Boolean(config.workloadApi) || Object.keys(config.trustDomains).length > 0))

export const hasBundle = ({ workloadApi, trustDomains }: Config, domain: string) =>
  workloadApi !== undefined || Object.hasOwn(trustDomains, domain)
