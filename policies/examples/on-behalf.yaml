# On behalf of people: many people sign in to one app, and the agents behind it work for all of them.
# A worker holds the same rights whoever asked, so the rules name the people for whom it may use them.
version: 1
tenants: [office]

agents:
  office/portal:
    identity: { oauth: { issuer: corp, client: portal, forPeople: true } }
    startsChains: true
  office/assistant:
    identity: { spiffe: spiffe://corp.example/ns/office/sa/assistant }
    skills:
      help: { mayCall: [office/payments] }
  office/payments:
    dispatch: by-skill
    skills:
      balance: {}
      pay: { inputs: { amount: number } }

people:
  buyers: { issuer: corp, claims: { groups: buyers } }
  treasury: { issuer: corp, claims: { groups: treasury } }
  contractors: { issuer: corp, claims: { employment: contractor } }
  leavers: { issuer: corp, subjects: [u-1042], why: Their tokens may not have expired yet }

allow:
  anyone-asks: { from: office/portal, to: office/assistant }
  anyone-reads: { from: office/assistant, to: office/payments/balance }
  some-pay: { from: office/assistant, to: office/payments/pay, people: [buyers, treasury] }
require:
  large-payments: { to: office/payments/pay, when: { amount: { above: 10000 } }, people: treasury }
deny:
  left: { from: "*", to: "*", people: leavers }
  contractors-do-not-pay: { from: "*", to: office/payments/pay, people: contractors }

tests:
  - path: [office/portal, office/assistant/help]
    expect: allow
  - path: [office/portal, office/assistant/help, office/payments/balance]
    expect: allow
  - name: the assistant does not pay for just anyone
    path: [office/portal, office/assistant/help, office/payments/pay]
    inputs: { amount: 20 }
    expect: not_allowed
  - path: [office/portal, office/assistant/help, office/payments/pay]
    people: buyers
    inputs: { amount: 10000 }
    expect: allow
  - name: a large payment needs someone in treasury
    path: [office/portal, office/assistant/help, office/payments/pay]
    people: buyers
    inputs: { amount: 10001 }
    expect: missing_person
  - path: [office/portal, office/assistant/help, office/payments/pay]
    people: treasury
    inputs: { amount: 10001 }
    expect: allow
  - name: a deny wins over any other set
    path: [office/portal, office/assistant/help, office/payments/pay]
    people: [treasury, contractors]
    inputs: { amount: 20 }
    expect: denied
  - path: [office/portal, office/assistant/help]
    people: leavers
    expect: denied
