# MinIO's own images were withdrawn. Its server is one static binary, which build.sh puts beside this file.
FROM scratch
COPY minio /minio
EXPOSE 9000
ENTRYPOINT ["/minio"]
CMD ["server", "/data"]
