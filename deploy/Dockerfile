FROM python:3.14.11-slim-trixie AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY services services
COPY shared shared
RUN python -m venv /opt/podoba \
    && /opt/podoba/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.14.11-slim-trixie
RUN useradd --uid 10001 --no-create-home --home-dir /cache podoba \
    && install -d -o podoba -g podoba /data /cache
COPY --from=build /opt/podoba /opt/podoba
ENV PATH=/opt/podoba/bin:$PATH \
    PODOBA_LIBRARY=/data \
    PODOBA_CACHE=/cache \
    HF_HOME=/cache/hub \
    PODOBA_METRICS_HOST=0.0.0.0 \
    PODOBA_METRICS_PORT=9464
USER 10001
EXPOSE 8420 9464
ENTRYPOINT ["podoba"]
CMD ["serve", "--host", "0.0.0.0"]
