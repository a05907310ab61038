# The wheel's build bundles the browser assets, and fetches Node for that by itself.
FROM python:3.11-slim AS build
ARG EXTRAS=postgres,science
RUN python -m venv /opt/scorewright
COPY . /source
RUN /opt/scorewright/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[${EXTRAS}]"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home --home-dir /data scorewright
COPY --from=build /opt/scorewright /opt/scorewright
ENV PATH=/opt/scorewright/bin:$PATH \
    SCOREWRIGHT_DATA_DIR=/data \
    SCOREWRIGHT_MONITOR_ADDRESS=0.0.0.0:9464 \
    SCOREWRIGHT_LOG_FORMAT=json
USER 10001
VOLUME /data
EXPOSE 1984
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9464); c.request('GET', '/ready'); assert c.getresponse().status == 200"]
ENTRYPOINT ["scorewright"]
CMD ["serve", "--host", "0.0.0.0"]
