# From the repository's root: docker build --file cluster/kubernetes/Dockerfile --tag REGISTRY/daskpart .
# pymetis has a wheel for this Python on x86-64. On Arm, or with Python 3.15, use the full image, which has a compiler.
FROM python:3.14-slim
COPY pyproject.toml README.md /src/
COPY daskpart /src/daskpart
RUN pip install --no-cache-dir '/src[s3]' && useradd --create-home --uid 1000 daskpart
USER 1000
WORKDIR /home/daskpart
