ARG BASE
FROM $BASE AS unpacked
COPY pypi/ Tick.java /source/
# The image has no JDK, but Flink's table runtime carries a Java compiler.
RUN mkdir -p /opt/flink/job \
 && tar xzf /source/*.tar.gz -C /opt/flink --strip-components=2 --wildcards \
    '*/deps/lib/flink-dist*' '*/deps/lib/flink-csv*' '*/deps/lib/flink-table-runtime*' '*/deps/lib/log4j*' \
 && java -cp '/opt/flink/lib/*' org.codehaus.commons.compiler.samples.CompilerDemo -d /opt/flink/job \
    -classpath /opt/flink/lib/flink-dist* /source/Tick.java \
 && rm /opt/flink/lib/flink-table-runtime*

FROM $BASE
COPY --from=unpacked /opt/flink /opt/flink
COPY conda/bin/weed flink-daemon /usr/local/bin/
