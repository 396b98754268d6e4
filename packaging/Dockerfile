# packaging/image collects the files.
FROM scratch
COPY files /
COPY --chown=65532:65532 empty /work
COPY --chown=65532:65532 empty /tmp
USER 65532:65532
WORKDIR /work
ENV PATH=/usr/local/bin HOME=/work
ENTRYPOINT ["lab"]
