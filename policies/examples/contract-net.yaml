# Contract-net: a manager asks other companies for bids, and awards the job to one.
# A bidder that calls back is an outsider, so each crossing is granted alone, and rivals stay unseen.
version: 1
tenants: [shop, acme, globex]

agents:
  shop/planner:
    identity: { spiffe: spiffe://corp.example/ns/shop/sa/planner }
    startsChains: true
  shop/manager:
    identity: { spiffe: spiffe://corp.example/ns/shop/sa/manager }
    skills:
      tender: { mayCall: [acme/carrier, globex/carrier, shop/payments] }
  shop/specs:
    skills: { describe-load: {} }
  shop/payments:
    skills: { pay: {} }
  acme/carrier:
    identity: { spiffe: spiffe://corp.example/ns/acme/sa/carrier }
    dispatch: by-skill
    skills:
      bid: { mayCall: [shop/specs] }
      accept-award: {}
  globex/carrier:
    identity: { spiffe: spiffe://corp.example/ns/globex/sa/carrier }
    dispatch: by-skill
    skills:
      bid: { mayCall: [shop/specs] }
      accept-award: {}

allow:
  planner-tenders: { from: [shop/planner], to: [shop/manager] }
  manager-pays: { from: [shop/manager], to: [shop/payments] }
  manager-invites:
    from: [shop/manager]
    to: [acme/carrier, globex/carrier]
    crossTenant: true
    why: Freight tenders
  bidders-read-specs:
    from: [acme/carrier, globex/carrier]
    to: [shop/specs]
    crossTenant: true
    why: A bid needs the size of the load

never:
  bidders-move-no-money: { from: [acme/*, globex/*], reaches: [shop/payments] }

tests:
  - path: [shop/planner, shop/manager/tender]
    expect: allow
  - path: [shop/planner, shop/manager/tender, acme/carrier/bid]
    expect: allow
  - path: [shop/planner, shop/manager/tender, globex/carrier/bid, shop/specs/describe-load]
    expect: allow
  - path: [shop/planner, shop/manager/tender, shop/payments/pay]
    expect: allow
  - name: a bidder cannot see its rival
    path: [shop/planner, shop/manager/tender, acme/carrier/bid, globex/carrier/bid]
    expect: not_found
  - name: nor pay itself
    path: [shop/planner, shop/manager/tender, acme/carrier/accept-award, shop/payments/pay]
    expect: not_found
