FROM python:3.11-slim AS build
RUN python -m venv /opt/duecourse
WORKDIR /source
COPY . .
RUN /opt/duecourse/bin/pip install --no-cache-dir .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home duecourse
COPY --from=build /opt/duecourse /opt/duecourse
ENV PATH=/opt/duecourse/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/duecourse
EXPOSE 8080
CMD ["duecourse", "serve", "--host", "0.0.0.0", "--port", "8080"]
