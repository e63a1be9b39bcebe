ARG BASE
FROM $BASE AS java8
COPY conda /opt/conda

FROM java8 AS unpacked
COPY pypi/ Tick.java /source/
RUN mkdir -p /opt/flink/job \
 && tar xzf /source/*.tar.gz -C /opt/flink --strip-components=2 --wildcards '*/deps/lib/flink-dist*' '*/deps/lib/*log4j*' \
 && /opt/conda/bin/javac -d /opt/flink/job -classpath '/opt/flink/lib/*' /source/Tick.java

FROM java8
COPY --from=unpacked /opt/flink /opt/flink
COPY log4j.properties /opt/flink/
COPY flink-daemon /usr/local/bin/
