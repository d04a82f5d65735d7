# Swarm with handoff: peers pass a conversation to whoever fits best.
# Two of them may pass it back and forth, so each gets it once. Only triage may get it back.
version: 1
tenants: [support]

limits: { maxHops: 5, maxVisits: 1 }

agents:
  support/chat:
    identity: { spiffe: spiffe://corp.example/ns/support/sa/chat }
    startsChains: true
  support/triage:
    identity: { spiffe: spiffe://corp.example/ns/support/sa/triage }
    maxVisits: 2
    skills:
      help: { mayCall: [support/billing, support/shipping] }
  support/billing:
    identity: { spiffe: spiffe://corp.example/ns/support/sa/billing }
    skills:
      help: { mayCall: [support/triage, support/shipping] }
  support/shipping:
    identity: { spiffe: spiffe://corp.example/ns/support/sa/shipping }
    skills:
      help: { mayCall: [support/triage, support/billing] }

allow:
  chat-opens: { from: [support/chat], to: [support/triage] }
  peers-hand-off:
    from: [support/triage, support/billing, support/shipping]
    to: [support/triage, support/billing, support/shipping]

tests:
  - path: [support/chat, support/triage/help]
    expect: allow
  - name: a wrong guess goes back to triage
    path: [support/chat, support/triage/help, support/billing/help, support/triage/help]
    expect: allow
  - name: no ping-pong
    path: [support/chat, support/triage/help, support/billing/help, support/shipping/help, support/billing/help]
    expect: chain_loop
