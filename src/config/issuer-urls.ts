import { type Config, type IssuerConfig, TENANT_PLACEHOLDER } from './schema.js'

/** Each URL by which the gateway knows this issuer's tokens: one, or one for each of its `tenants`. */
export const issuerUrls = ({ issuer, tenants }: IssuerConfig) =>
  tenants.length > 0 ? tenants.map((tenant) => issuer.replace(TENANT_PLACEHOLDER, tenant)) : [issuer]

/** The names of the entries for this URL. A provider may have several, for different audiences. */
export const entriesFor = ({ issuers }: Config, url: string) =>
  Object.entries(issuers).flatMap(([name, issuer]) => (issuerUrls(issuer).includes(url) ? name : []))

export const aliasesOf = (config: Config, { issuer, issuerUrl }: { issuer: string; issuerUrl: string }) =>
  entriesFor(config, issuerUrl).filter((name) => name !== issuer)
