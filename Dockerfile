# The bundle is plain JavaScript, so one build serves every target platform.
FROM --platform=$BUILDPLATFORM node:24-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts/build.js scripts/
COPY src src/
RUN node scripts/build.js

FROM gcr.io/distroless/nodejs24-debian13:nonroot
LABEL org.opencontainers.image.title="gc-guard" org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /app/
COPY --from=build /src/dist/cli /app/
# The kubelet can check runAsNonRoot only against a number.
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["/nodejs/bin/node", "/app/gc-guard.mjs"]
CMD ["--help"]
