import { type IssuerConfig, TENANT_PLACEHOLDER } from './schema.js'

/** Each URL by which the gateway knows this issuer's tokens: one, or one for each of its `tenants`. */
export const issuerUrls = ({ issuer, tenants }: IssuerConfig) =>
  tenants.length > 0 ? tenants.map((tenant) => issuer.replace(TENANT_PLACEHOLDER, tenant)) : [issuer]
