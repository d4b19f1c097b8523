FROM python:3.15-slim

ARG EXTRAS=postgres,redis,pydantic-ai,mcp
COPY . /src
RUN pip install --no-cache-dir "/src[$EXTRAS]" \
    && useradd --system unbroken \
    && install -d -m 700 -o unbroken /data

USER unbroken
# Mount or copy your own assistants and tools to /app.
ENV UNBROKEN_DATA_DIR=/data PYTHONPATH=/app PYTHONUNBUFFERED=1
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["unbroken", "serve", "--host", "0.0.0.0"]
