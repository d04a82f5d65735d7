# The second half of the policy of `hopward demo`: the finance department's own staff pay invoices and answer mail through a web app.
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
    dispatch: by-skill
    skills:
      settle: { mayCall: [finance/payables] }
      reply: { mayCall: [finance/payroll, finance/office/read-inbox, finance/office/send-mail] }

  finance/payroll:
    identity: { spiffe: spiffe://corp.example/ns/finance/sa/payroll }
    skills:
      report: { mayCall: [finance/office/read-salaries] }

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
  # Calling a tool with marks marks the whole chain.
  finance/office:
    tools:
      read-inbox: { marks: [untrusted] }
      read-salaries: { marks: [confidential] }
      send-mail: {}

# A list claim matches if it holds the value, so one person can be in both.
people:
  staff: { issuer: corp, claims: { groups: finance } }
  treasury: { issuer: corp, claims: { groups: treasury } }

allow:
  staff-ask: { from: finance/portal, to: finance/assistant, people: staff }
  assistant-pays: { from: finance/assistant, to: finance/payables }
  payables-transfers: { from: finance/payables, to: finance/bank }
  bank-books: { from: finance/bank, to: finance/ledger }
  assistant-mails: { from: finance/assistant, to: [finance/office/read-inbox, finance/office/send-mail] }
  assistant-asks-payroll: { from: finance/assistant, to: finance/payroll }
  payroll-reads: { from: finance/payroll, to: finance/office/read-salaries }

deny:
  no-leak: { from: "*", to: finance/office/send-mail, after: [untrusted, confidential] }

require:
  large-transfers:
    to: finance/bank
    when: { amount: { above: 10000 } }
    people: treasury
  four-eyes:
    to: finance/bank
    when: { amount: { above: 50000 } }
    approval: { by: treasury }

tests:
  - path: [finance/portal, finance/assistant/settle, finance/payables, finance/bank]
    people: [staff, treasury]
    inputs: { amount: 20000 }
    expect: allow
  - path: [finance/portal, finance/assistant/settle, finance/payables, finance/bank]
    people: [staff]
    inputs: { amount: 20000 }
    expect: missing_person
  - path: [finance/portal, finance/assistant/settle]
    expect: not_allowed
  - path: [finance/portal, finance/assistant/settle]
    people: [staff]
    expect: allow
  - path: [finance/portal, finance/assistant/settle, finance/payables]
    people: [staff]
    expect: allow
  - path: [finance/portal, finance/assistant/settle, finance/payables, finance/bank, finance/ledger/book]
    people: [staff]
    expect: allow
  - path: [finance/portal, finance/assistant/settle, finance/payables, finance/bank]
    people: [staff, treasury]
    inputs: { amount: 90000 }
    expect: approval_pending
  - path: [finance/portal, finance/assistant/reply, finance/payroll]
    people: [staff]
    expect: allow
  - path: [finance/portal, finance/assistant/reply, finance/payroll, finance/office/read-salaries]
    people: [staff]
    expect: allow
  - path: [finance/portal, finance/assistant/reply, finance/office/send-mail]
    people: [staff]
    marks: [untrusted]
    expect: allow
  - path: [finance/portal, finance/assistant/reply, finance/office/send-mail]
    people: [staff]
    marks: [untrusted, confidential]
    expect: denied
