# The policy of `hopward demo`: a shop, its finance department and an outside partner.
# Whatever is not allowed here is denied. Edit it while the demo runs: the gateway reloads it.
version: 1
tenants: [retail, finance, acme]

# The first call is hop 1, and each delegation adds one.
limits: { maxHops: 3 }

agents:
  # Only these two may start work. Each must present its certificate and its token.
  retail/storefront:
    identity:
      spiffe: spiffe://corp.example/ns/retail/sa/storefront
      oauth: { issuer: corp, client: storefront }
    startsChains: true

  acme/buyer:
    identity:
      spiffe: spiffe://corp.example/ns/acme/sa/buyer
      oauth: { issuer: corp, client: acme-buyer }
    startsChains: true

  # The rest act only when called. While serving a skill, an agent reaches that skill's `mayCall` and no more.
  retail/orders:
    identity: { spiffe: spiffe://corp.example/ns/retail/sa/orders }
    scopes: [inventory:write, payments:charge] # held without a token
    dispatch: by-skill # it runs only the skill that the gateway hands it
    skills:
      place-order:
        scopes: [orders:write]
        inputs: { item: string, amount: number }
        mayCall: [retail/inventory/reserve, finance/payments/charge]

  retail/inventory:
    identity: { spiffe: spiffe://corp.example/ns/retail/sa/inventory }
    scopes: [stock:read, stock:write]
    dispatch: by-skill
    skills:
      check-stock:
        scopes: [inventory:read]
        public: true # listed on the public card
        mayCall: [retail/stock-db/read-stock]
      reserve:
        scopes: [inventory:write]
        mayCall: [retail/stock-db/read-stock, retail/stock-db/write-stock, retail/purchasing/restock]

  retail/purchasing:
    identity: { spiffe: spiffe://corp.example/ns/retail/sa/purchasing }
    scopes: [payments:send]
    dispatch: by-skill
    skills:
      restock: { mayCall: [finance/payments/pay-supplier] }

  finance/payments:
    identity: { spiffe: spiffe://corp.example/ns/finance/sa/payments }
    dispatch: by-skill
    skills:
      charge: { scopes: [payments:charge], inputs: { amount: number } }
      pay-supplier: { scopes: [payments:send] }

# Tools are judged like skills.
mcpServers:
  retail/stock-db:
    tools:
      read-stock: { scopes: [stock:read] }
      write-stock: { scopes: [stock:write] }

# A rule holds inside one tenant unless it says `crossTenant`.
allow:
  storefront-sells:
    from: [retail/storefront]
    to: [retail/orders, retail/inventory]
  orders-reserve-stock:
    from: [retail/orders]
    to: [retail/inventory/reserve]
  inventory-keeps-stock:
    from: [retail/inventory]
    to: [retail/stock-db]
    for: [acme] # also in a chain that Acme started
    why: Answering Acme's stock checks
  inventory-restocks:
    from: [retail/inventory]
    to: [retail/purchasing/restock]
  orders-take-payment:
    from: [retail/orders]
    to: [finance/payments/charge]
    crossTenant: true
    why: Checkout
  purchasing-pays:
    from: [retail/purchasing]
    to: [finance/payments/pay-supplier]
    crossTenant: true
    why: Supplier invoices
  acme-checks-stock:
    from: [acme/buyer]
    to: [retail/inventory/check-stock]
    crossTenant: true
    why: Supply contract

# Asks for more when an input matches. It never grants.
require:
  large-orders:
    to: [retail/orders/place-order]
    when: { amount: { above: 10000 } }
    scopes: [orders:high-value]

# However the orders agent splits it, a chain's charges add up to no more than its order.
totals:
  one-order:
    to: [finance/payments/charge]
    sum: amount
    max: first.amount
    startedAt: [retail/orders/place-order]

# A deny always wins. Uncomment this one to lock the storefront out.
# deny:
#   leaked-credential: { from: [retail/storefront], to: ["*"], why: Its key was leaked }

# Enforced like a deny, and `hopward check` fails if the rules above would let it happen.
never:
  partners-move-no-money:
    from: [acme/*]
    reaches: [finance/*]
  partners-write-no-stock:
    from: [acme/*]
    reaches: [retail/stock-db/write-stock]

# Run by `hopward check policies`. A path is the first caller, then each call.
# The last call is judged, with `scopes` as its token's.
tests:
  - path: [retail/storefront, retail/orders/place-order]
    scopes: [orders:write]
    inputs: { item: kettle, amount: 10000 }
    expect: allow
  - path: [retail/storefront, retail/orders/place-order]
    scopes: [orders:write]
    inputs: { item: kettle, amount: 10001 }
    expect: missing_scope
  - path: [retail/storefront, retail/orders/place-order, finance/payments/charge]
    first: { amount: 40 }
    inputs: { amount: 40 }
    expect: allow
  - path: [retail/storefront, retail/orders/place-order, finance/payments/charge]
    first: { amount: 40 }
    spent: { one-order: 30 }
    inputs: { amount: 15 }
    expect: over_total
  - path: [retail/storefront, retail/orders/place-order, retail/inventory/reserve]
    expect: allow
  - path: [acme/buyer, retail/inventory/check-stock]
    scopes: [inventory:read]
    expect: allow
  - path: [acme/buyer, retail/inventory/reserve]
    scopes: [inventory:write]
    expect: not_allowed
  # Inventory may restock, but not while it is only checking stock.
  - path: [retail/storefront, retail/inventory/reserve, retail/purchasing/restock]
    expect: allow
  - path: [retail/storefront, retail/inventory/check-stock, retail/purchasing/restock]
    expect: not_delegable
  # It may write stock too, but a stock check only reads.
  - path: [retail/storefront, retail/inventory/reserve, retail/stock-db/write-stock]
    expect: allow
  - path: [acme/buyer, retail/inventory/check-stock, retail/stock-db/read-stock]
    expect: allow
  - path: [acme/buyer, retail/inventory/check-stock, retail/stock-db/write-stock]
    expect: not_delegable
  # The same payment passes as hop 3 and is refused as hop 4.
  - path: [retail/storefront, retail/inventory/reserve, retail/purchasing/restock, finance/payments/pay-supplier]
    expect: allow
  - path:
      - retail/storefront
      - retail/orders/place-order
      - retail/inventory/reserve
      - retail/purchasing/restock
      - finance/payments/pay-supplier
    expect: chain_too_deep
  - path: [retail/orders, finance/payments/charge]
    expect: chain_required
