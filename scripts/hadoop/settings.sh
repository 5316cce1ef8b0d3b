# shellcheck shell=bash
# The part of scripts/mini-hadoop that writes a new cluster's settings, keys and certificate.

# Copies a template to standard output, with its @PLACEHOLDERS@ filled in.
fill_in() {
    local daemon java edits=() framework=local shuffle='' vmem_check=true
    # MapReduce's JVMs reserve more address space than YARN's check of virtual memory allows.
    [[ ${MINI_HADOOP_MAPREDUCE:-false} != true ]] || framework=yarn shuffle=mapreduce_shuffle vmem_check=false
    java=$(realpath "$(command -v "${JAVA:?}")")
    for daemon in nn nn2 rm rm2 zk; do
        edits+=(-e "s/@${daemon^^}_WEB@/$(port "$daemon")/; s/@${daemon^^}_RPC@/$(port "$daemon" 1)/")
        edits+=(-e "s/@${daemon^^}_SCHEDULER@/$(port "$daemon" 2)/; s/@${daemon^^}_TRACKER@/$(port "$daemon" 3)/")
        edits+=(-e "s/@${daemon^^}_ADMIN@/$(port "$daemon" 4)/")
    done
    # shellcheck disable=SC2016 # Hadoop expands this.
    ! has_mode hosts || edits+=(-e 's|/localhost@|/_HOST@|; s/localhost:\$/${mini.host}:$/')
    sed "${edits[@]}" -e "s/127\.0\.0\.1/$(host)/; s/@BLOCK_SIZE@/${MINI_HADOOP_BLOCK_SIZE:-128m}/" \
        -e "s/@LOG_AGGREGATION@/${MINI_HADOOP_LOG_AGGREGATION:-false}/; s/@PROTECTION@/${MINI_HADOOP_PROTECTION:-privacy}/" \
        -e "s/@FRAMEWORK@/$framework/; s/@SHUFFLE@/$shuffle/; s/@VMEM_CHECK@/$vmem_check/" \
        -e "s|@JARS@|${jars:?}|; s|@JAVA_HOME@|${java%/bin/java}|; s|@DIR@|$DIR|" "$1"
}

# Adds each key=value line of standard input to the file that Hadoop reads it from.
add_settings() {
    local key value file
    while IFS='=' read -r key value; do
        case $key in
            '' | '#'*) continue ;;
            ssl.*) file=ssl-server ;;
            dfs.*) file=hdfs-site ;;
            yarn.scheduler.capacity.*) file=capacity-scheduler ;;
            yarn.* | newt.*) file=yarn-site ;;
            *) file=core-site ;;
        esac
        file=$DIR/conf/$file.xml
        if [[ -f $file ]]; then sed -i '$d' "$file"; else echo '<configuration>' >"$file"; fi
        printf '  <property><name>%s</name><value><![CDATA[%s]]></value></property>\n</configuration>\n' "$key" "$value" >>"$file"
    done
}

write_settings() {
    local template mode
    for template in "$TEMPLATES"/conf/*; do fill_in "$template" >"$DIR/conf/${template##*/}"; done
    for mode in ${modes?}; do fill_in "$TEMPLATES/modes/$mode.properties" | add_settings; done
    ! has_mode hosts || : >"$DIR/conf/yarn.exclude"
    add_settings <<<"${MINI_HADOOP_SETTINGS:-}"
    if has_mode https; then make_certificate >"$DIR/logs/keytool.log" 2>&1 || die "see $DIR/logs/keytool.log"; fi
    if has_mode secure; then make_realm >"$DIR/logs/realm.log" 2>&1 || die "see $DIR/logs/realm.log"; fi
}

make_certificate() {
    local keytool=("${JAVA_HOME:+$JAVA_HOME/bin/}keytool" -keystore "$DIR/data/https.p12" -storepass mini-hadoop -alias web)
    local host names=dns:localhost
    for host in $(host_names); do names+=,dns:$host; done
    "${keytool[@]}" -genkeypair -keyalg EC -dname CN=localhost -ext "san=$names" -validity 365 &&
        "${keytool[@]}" -exportcert -rfc -file "$DIR/conf/ca.pem"
}

make_realm() {
    local kdc=$DIR/data/kdc address host services=(hadoop/localhost HTTP/localhost)
    address=127.0.0.1:$(port kdc)
    ! has_mode hosts || address=$(address_of master):$(port kdc)
    for host in $(host_names); do services+=("hadoop/$host" "HTTP/$host"); done
    mkdir -m 700 "$kdc"
    head -c 24 /dev/urandom | base64 >"$kdc/cookie-secret"
    cat >"$DIR/conf/krb5.conf" <<END
[libdefaults]
default_realm = NEWT.TEST
rdns = false
dns_canonicalize_hostname = false
dns_lookup_kdc = false
qualify_shortname = ""
udp_preference_limit = 1
[kdcdefaults]
kdc_listen = $address
kdc_tcp_listen = $address
[realms]
NEWT.TEST = {
    kdc = $address
    database_name = $kdc/principals
    key_stash_file = $kdc/stash
}
[logging]
kdc = STDERR
END
    as_principal user kdb5_util create -s -P "$(head -c 24 /dev/urandom | base64)" &&
        as_principal user kadmin.local <<END
$(printf 'addprinc -randkey %s\n' "${services[@]}" "$(user_name)" guest)
ktadd -k "$kdc/daemons.keytab" ${services[*]}
ktadd -k "$DIR/conf/user.keytab" $(user_name) guest
END
}

# Runs a command on the master with the realm's settings and the tickets of $1: `user`, or the superuser `hadoop`.
as_principal() {
    KRB5_CONFIG=$DIR/conf/krb5.conf KRB5_KDC_PROFILE=$DIR/conf/krb5.conf KRB5CCNAME=FILE:$DIR/data/kdc/$1.tickets \
        on_host master "${@:2}"
}

get_tickets() {
    as_principal hadoop kinit -k -t "$DIR/data/kdc/daemons.keytab" hadoop/localhost &&
        as_principal user kinit -k -t "$DIR/conf/user.keytab" "$(user_name)"
}
