# Planner-executor: one agent reads the request and plans, and another acts.
# A planner can be talked into anything, so the executor takes typed inputs, and large ones need a scope it lacks.
version: 1
tenants: [bank]

agents:
  bank/inbox:
    identity: { spiffe: spiffe://corp.example/ns/bank/sa/inbox }
    startsChains: true
  bank/planner:
    identity: { spiffe: spiffe://corp.example/ns/bank/sa/planner }
    scopes: [refunds:make]
    skills:
      resolve: { mayCall: [bank/executor/refund] }
  bank/back-office:
    identity: { spiffe: spiffe://corp.example/ns/bank/sa/back-office }
    startsChains: true
    scopes: [refunds:make, refunds:large]
  bank/executor:
    dispatch: by-skill
    skills:
      refund: { scopes: [refunds:make], inputs: { amount: number } }

allow:
  inbox-asks: { from: [bank/inbox], to: [bank/planner] }
  refunds: { from: [bank/planner, bank/back-office], to: [bank/executor/refund] }

require:
  large-refunds:
    to: [bank/executor/refund]
    when: { amount: { above: 500 } }
    scopes: [refunds:large]

tests:
  - path: [bank/inbox, bank/planner/resolve]
    expect: allow
  - path: [bank/inbox, bank/planner/resolve, bank/executor/refund]
    inputs: { amount: 500 }
    expect: allow
  - name: a plan cannot make a large refund
    path: [bank/inbox, bank/planner/resolve, bank/executor/refund]
    inputs: { amount: 501 }
    expect: missing_scope
  - name: nor hide the amount in words
    path: [bank/inbox, bank/planner/resolve, bank/executor/refund]
    inputs: { amount: nine thousand }
    expect: bad_input
  - name: the back office can
    path: [bank/back-office, bank/executor/refund]
    inputs: { amount: 501 }
    expect: allow
