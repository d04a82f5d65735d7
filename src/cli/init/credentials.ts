// What `init` presents to an upstream. No message repeats an option's value, which may be the secret by mistake.
import { readFileSync } from 'node:fs'
import { createSecureContext, type SecureContext } from 'node:tls'
import { headerName } from '../../config/upstream-schema.js'
import { isObject } from '../../core/json.js'
import { errorMessage } from '../../core/text.js'
import type { Source } from './source.js'

const HEADER_OPTIONS = ['bearerEnv', 'bearerFile', 'headerEnv', 'headerFile'] as const
const TLS_OPTIONS = ['ca', 'cert', 'key'] as const
type Option = (typeof HEADER_OPTIONS)[number] | (typeof TLS_OPTIONS)[number]

export type CredentialOptions = { readonly [option in Option]?: readonly string[] }

interface SecretHeader {
  readonly name: string
  /** What stands before the secret. */
  readonly prefix: string
  readonly secret: string
  /** Where the gateway will find the secret. */
  readonly variable: string
}

export interface Credentials {
  readonly headers: readonly SecretHeader[]
  readonly files: Readonly<Partial<Record<(typeof TLS_OPTIONS)[number], string>>>
  readonly secureContext: SecureContext | undefined
}

export type Target = Source & { readonly credentials: Credentials }

const flagOf = (option: Option) => `--${option.replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`)}`

/** Gives each URL the credentials that are for it, and no others. */
export function withCredentials(sources: readonly Source[], options: CredentialOptions): Target[] {
  const given = [...HEADER_OPTIONS, ...TLS_OPTIONS].flatMap((option) =>
    (options[option] ?? []).map((written) => {
      const [, name, value = ''] = /^(?:([\w.-]+)=)?(.*)$/s.exec(written) ?? []
      const [source, another] = sources.filter((one) => name === undefined || one.name === name)
      if (source && !another) return { option, value, source }
      throw new Error(`${flagOf(option)} must say which URL it is for: give NAME=URL, and start its value with NAME=`)
    }),
  )
  const variables = new Set(given.map(({ value }) => value.replace(/.*:/, '')))
  const newVariable = (words: string) => {
    let variable = words.toUpperCase().replace(/\W|^(?=\d)/g, '_')
    while (variables.has(variable)) variable += '_2'
    variables.add(variable)
    return variable
  }
  return sources.map((source) => {
    const values = (option: Option) =>
      given.flatMap((one) => (one.source === source && one.option === option ? one.value : []))
    const headers = HEADER_OPTIONS.flatMap((option) =>
      values(option).map((value) =>
        readHeader(option, value, (header) => newVariable(`${source.name ?? 'upstream'}_${header}`)),
      ),
    )
    const names = [
      ...headers.map(({ name }) => name),
      ...TLS_OPTIONS.flatMap((one) => values(one).map(() => `--${one}`)),
    ]
    const twice = names.find((name, at) => names.indexOf(name) !== at)
    if (twice) throw new Error(`${twice} is given twice for one URL`)
    const files = Object.fromEntries(TLS_OPTIONS.flatMap((option) => values(option).map((file) => [option, file])))
    return { ...source, credentials: { headers, files, secureContext: secureContextFor(source.url, files) } }
  })
}

function readHeader(option: Option, value: string, variableFor: (header: string) => string): SecretHeader {
  const flag = flagOf(option)
  const isBearer = option.startsWith('bearer')
  const [, header, place = ''] = isBearer ? ['', 'authorization', value] : (/^([^:]*):\s*(.*)$/s.exec(value) ?? [])
  const { data: name, error } = headerName.safeParse(header ?? '')
  if (!name)
    throw new Error(`${flag} takes a header's name, a colon and where its value is: ${error?.issues[0]?.message}`)

  const fromFile = option.endsWith('File')
  const inEnvironment = /^\w+$/.test(place) && Object.hasOwn(process.env, place) ? process.env[place] : undefined
  const secret = (fromFile ? readFile(option, place) : inEnvironment)?.trim()
  if (!secret) throw new Error(`${flag} names ${fromFile ? 'an empty file' : 'a variable that is empty or not set'}`)
  if (!/^[ -~]*$/.test(secret)) throw new Error(`the secret for ${flag} is not one line of printable ASCII`)
  const variable = fromFile ? variableFor(isBearer ? 'token' : name) : place
  return { name, prefix: isBearer ? 'Bearer ' : '', secret, variable }
}

function readFile(option: Option, path: string): string {
  try {
    return readFileSync(path, 'utf8')
  } catch (error) {
    throw new Error(`the file for ${flagOf(option)} cannot be read (${(error as NodeJS.ErrnoException).code})`)
  }
}

function secureContextFor(url: URL, files: Credentials['files']): SecureContext | undefined {
  const pems = TLS_OPTIONS.flatMap((option) => (files[option] ? [[option, readFile(option, files[option])]] : []))
  if (pems.length === 0) return undefined
  if (url.protocol !== 'https:') throw new Error(`--ca, --cert and --key need https, and ${url.origin} is plain HTTP`)
  if (Boolean(files.cert) !== Boolean(files.key)) throw new Error('--cert and --key go together')
  try {
    // As for the gateway, a chain may end at an intermediate that `--ca` holds.
    return createSecureContext({ ...Object.fromEntries(pems), allowPartialTrustChain: files.ca !== undefined })
  } catch (error) {
    throw new Error(`--cert and --key are not a certificate and its key in PEM: ${errorMessage(error)}`)
  }
}

export const headersOf = ({ headers }: Credentials): Record<string, string> =>
  Object.fromEntries(headers.map(({ name, prefix, secret }) => [name, prefix + secret]))

export const REDACTED = '[secret]'

/** An upstream may repeat the secret in an error or a description, so its words pass through here first. */
export function redact<T>(value: T, credentials: Credentials): T {
  if (credentials.headers.length === 0) return value
  if (Array.isArray(value)) return value.map((item) => redact(item, credentials)) as T
  if (isObject(value)) return Object.fromEntries(redact(Object.entries(value), credentials)) as T
  if (typeof value !== 'string') return value
  return credentials.headers
    .map(({ secret }) => secret.replace(/^(?:Bearer|Basic|Token) +/i, ''))
    .flatMap((secret) => [secret, encodeURIComponent(secret), JSON.stringify(secret).slice(1, -1)])
    .reduce<string>((text, secret) => text.replaceAll(secret, REDACTED), value) as T
}

/** What to do about a status, if it asks for a credential. */
export function credentialAdvice(status: number, sentOne: boolean): string | undefined {
  if (status !== 401 && status !== 403) return undefined
  return sentOne ? 'it did not accept the credential' : 'give a credential, as with --bearer-env or --header-env'
}
