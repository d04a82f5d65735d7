# A payment that cannot exceed its order: the orders agent may be talked into anything, but the storefront's call is fixed.
# Charges add up to that call's amount at most, go to that call's customer, and wait for a second person when large.
version: 1
tenants: [shop]

agents:
  shop/storefront:
    identity: { oauth: { issuer: corp, client: storefront, forPeople: true } }
    startsChains: true
  shop/orders:
    identity: { spiffe: spiffe://corp.example/ns/shop/sa/orders }
    dispatch: by-skill
    skills:
      place-order: { inputs: { customer: string, amount: number }, mayCall: [shop/payments/charge] }
  shop/payments:
    dispatch: by-skill
    skills:
      charge: { inputs: { customer: string, amount: number } }

people:
  treasury: { issuer: corp, claims: { groups: treasury } }

allow:
  anyone-orders: { from: shop/storefront, to: shop/orders/place-order }
  orders-charge: { from: shop/orders, to: shop/payments/charge }
totals:
  one-order: { to: shop/payments/charge, sum: amount, max: first.amount, startedAt: shop/orders/place-order }
require:
  same-customer: { to: shop/payments/charge, equal: { customer: first.customer }, startedAt: shop/orders/place-order }
  four-eyes: { to: shop/payments/charge, when: { amount: { above: 10000 } }, approval: { by: treasury } }

tests:
  - path: [shop/storefront, shop/orders/place-order]
    inputs: { customer: c-17, amount: 40 }
    expect: allow
  - name: an order may be paid in parts
    path: [shop/storefront, shop/orders/place-order, shop/payments/charge]
    first: { customer: c-17, amount: 40 }
    spent: { one-order: 30 }
    inputs: { customer: c-17, amount: 10 }
    expect: allow
  - name: the parts cannot add up to more
    path: [shop/storefront, shop/orders/place-order, shop/payments/charge]
    first: { customer: c-17, amount: 40 }
    spent: { one-order: 30 }
    inputs: { customer: c-17, amount: 10.01 }
    expect: over_total
  - name: nobody else pays for it
    path: [shop/storefront, shop/orders/place-order, shop/payments/charge]
    first: { customer: c-17, amount: 40 }
    inputs: { customer: c-18, amount: 40 }
    expect: not_matching
  - name: a large payment waits for someone in treasury
    path: [shop/storefront, shop/orders/place-order, shop/payments/charge]
    first: { customer: c-17, amount: 10001 }
    inputs: { customer: c-17, amount: 10001 }
    expect: approval_pending
