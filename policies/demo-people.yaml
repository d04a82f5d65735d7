# The second half of the policy of `hopward demo`: the finance department's own staff pay invoices through a web app.
version: 1

agents:
  # It calls with the token of whoever is signed in, and that person then stands behind the whole chain.
  finance/portal:
    identity:
      spiffe: spiffe://corp.example/ns/finance/sa/portal
      oauth: { issuer: corp, client: portal, forPeople: true }
    startsChains: true

  finance/assistant:
    identity: { spiffe: spiffe://corp.example/ns/finance/sa/assistant }
    skills:
      settle: { mayCall: [finance/payables] }

  # Nobody changed this agent. Its outbound listener holds its certificate and finds its ticket.
  finance/payables:
    identity: { spiffe: spiffe://corp.example/ns/finance/sa/payables }
    skills:
      pay-invoice: { mayCall: [finance/bank] }

  finance/bank:
    identity: { spiffe: spiffe://corp.example/ns/finance/sa/bank }
    dispatch: by-skill
    skills:
      transfer:
        inputs: { amount: number }
        mayCall: [finance/ledger]

mcpServers:
  finance/ledger:
    tools:
      book: {}

# A list claim matches if it holds the value, so one person can be in both.
people:
  staff: { issuer: corp, claims: { groups: finance } }
  treasury: { issuer: corp, claims: { groups: treasury } }

allow:
  staff-settle: { from: finance/portal, to: finance/assistant, people: staff }
  assistant-pays: { from: finance/assistant, to: finance/payables }
  payables-transfers: { from: finance/payables, to: finance/bank }
  bank-books: { from: finance/bank, to: finance/ledger }

require:
  large-transfers:
    to: finance/bank
    when: { amount: { above: 10000 } }
    people: treasury

tests:
  - path: [finance/portal, finance/assistant, finance/payables, finance/bank]
    people: [staff, treasury]
    inputs: { amount: 20000 }
    expect: allow
  - path: [finance/portal, finance/assistant, finance/payables, finance/bank]
    people: [staff]
    inputs: { amount: 20000 }
    expect: missing_person
  - path: [finance/portal, finance/assistant]
    expect: not_allowed
  - path: [finance/portal, finance/assistant]
    people: [staff]
    expect: allow
  - path: [finance/portal, finance/assistant, finance/payables]
    people: [staff]
    expect: allow
  - path: [finance/portal, finance/assistant, finance/payables, finance/bank, finance/ledger/book]
    people: [staff]
    expect: allow
