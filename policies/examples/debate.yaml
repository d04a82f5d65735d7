# Debate with a judge: two agents answer each other, and a third decides.
# Neither side ever has to stop, so each gets two turns. Only the judge records a verdict.
version: 1
tenants: [credit]

limits: { maxHops: 8 }

agents:
  credit/desk:
    identity: { spiffe: spiffe://corp.example/ns/credit/sa/desk }
    startsChains: true
  credit/judge:
    identity: { spiffe: spiffe://corp.example/ns/credit/sa/judge }
    skills:
      decide: { mayCall: [credit/advocate, credit/register] }
  credit/advocate:
    identity: { spiffe: spiffe://corp.example/ns/credit/sa/advocate }
    maxVisits: 2
    skills:
      argue: { mayCall: [credit/critic] }
  credit/critic:
    identity: { spiffe: spiffe://corp.example/ns/credit/sa/critic }
    maxVisits: 2
    skills:
      rebut: { mayCall: [credit/advocate] }
  credit/register:
    skills: { record: {} }

allow:
  desk-asks: { from: [credit/desk], to: [credit/judge] }
  judge-presides: { from: [credit/judge], to: [credit/advocate, credit/register] }
  sides-answer: { from: [credit/advocate, credit/critic], to: [credit/advocate, credit/critic] }

never:
  sides-give-no-verdict: { from: [credit/advocate, credit/critic], reaches: [credit/register] }

tests:
  - path: [credit/desk, credit/judge/decide]
    expect: allow
  - path: [credit/desk, credit/judge/decide, credit/register/record]
    expect: allow
  - name: a second round
    path: [credit/desk, credit/judge/decide, credit/advocate/argue, credit/critic/rebut, credit/advocate/argue]
    expect: allow
  - name: no third
    path:
      - credit/desk
      - credit/judge/decide
      - credit/advocate/argue
      - credit/critic/rebut
      - credit/advocate/argue
      - credit/critic/rebut
      - credit/advocate/argue
    expect: chain_loop
