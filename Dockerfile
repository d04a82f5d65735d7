# Any glibc image with Node 24, npm and a shell will do. Pin it by digest for a release.
ARG BASE_IMAGE=docker.io/library/node:24-bookworm-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit
COPY tsconfig.json ./
COPY src src
RUN npm run build && npm ci --omit=dev --ignore-scripts --no-audit && mkdir /empty

FROM ${BASE_IMAGE}
ENV NODE_ENV=production
# Root owns the program, so the gateway cannot change it. Only the embedded store writes, and only here.
COPY --from=build --chown=65532:65532 /empty /var/lib/hopward
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY package.json LICENSE /app/
COPY policies /app/policies
WORKDIR /app
USER 65532:65532
EXPOSE 8443 9090
ENTRYPOINT ["node", "/app/dist/main.js"]
CMD ["serve", "--config", "/etc/hopward/gateway.yaml"]
