//! Hadoop's rules, on small files and on real clusters' settings.

use std::fs;
use std::path::Path;

use newt_yarn_xml::{Error, Settings};
use serde_json::Value;

fn site(body: &str) -> String {
    format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>\n{body}\n</configuration>")
}

fn properties(pairs: &[(&str, &str)]) -> String {
    let property = |(name, value): &(&str, &str)| {
        format!("<property><name>{name}</name><value>{value}</value></property>")
    };
    site(&pairs.iter().map(property).collect::<Vec<_>>().join("\n"))
}

fn load(files: &[(&str, String)], overrides: &[(&str, &str)]) -> Result<Settings, Error> {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(dir.path().join(name), text).unwrap();
    }
    let overrides: Vec<_> =
        overrides.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    Settings::load(dir.path(), &overrides)
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T, Error>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn real_clusters_resolve_as_in_hadoop() {
    let Some(data) = newt_test_support::shared_data() else { return };
    let expected = fs::read_to_string(data.join("expected.json")).unwrap();
    let expected: Value = serde_json::from_str(&expected).unwrap();
    let sets = expected["hadoop_conf"].as_object().unwrap();
    assert!(!sets.is_empty());
    for (name, expected) in sets {
        let loaded = Settings::load(&data.join(name), &[]).unwrap();
        let settings: Settings = serde_json::from_str(&serde_json::to_string(&loaded).unwrap()).unwrap();
        assert_eq!(settings, loaded);
        assert_eq!(settings.default_fs(), expected["default_fs"], "{name}");
        assert_eq!(settings.is_secure(), expected["authentication"] == "kerberos", "{name}");
        for (key, value) in
            ["keys", "viewfs_mounts"].iter().flat_map(|group| expected[group].as_object().unwrap())
        {
            assert_eq!(settings.get(key), value.as_str(), "{name}: {key}");
        }
        for (service, namenodes) in expected["ha_namenodes"].as_object().unwrap() {
            let ids = settings.get_list(&format!("dfs.ha.namenodes.{service}"));
            assert_eq!(ids.len(), namenodes.as_object().unwrap().len());
            for id in ids {
                assert_eq!(
                    settings.get(&format!("dfs.namenode.rpc-address.{service}.{id}")),
                    namenodes[id].as_str()
                );
            }
        }
        let managers = settings.resource_managers().unwrap();
        assert_eq!(managers.len(), expected["resource_managers"].as_array().unwrap().len(), "{name}");
        for (index, manager) in managers.iter().enumerate() {
            assert_eq!(manager.web_url, expected["resource_managers"][index]["web_url"]);
            assert_eq!(manager.scheduler_address, expected["resource_managers"][index]["scheduler_address"]);
        }
    }
}

#[test]
fn later_values_win_unless_empty_or_after_a_final_one() {
    let core = site(
        "<property name='fixed' value='core' final='true'/>
         <property><name>forced</name><value>core</value><final>true</final></property>
         <property><name> open </name><value>core</value></property>
         <property><name>kept</name><value> a<!-- b --><![CDATA[<c>]]> </value></property>",
    );
    let yarn =
        properties(&[("fixed", "yarn"), ("open", "yarn"), ("kept", ""), ("fs.default.name", "nn:9000")]);
    let files = [("core-site.xml", format!("\u{feff}{core}")), ("yarn-site.xml", yarn)];
    let settings = load(&files, &[("forced", "${open}")]).unwrap();
    let values = ["fixed", "forced", "open", "kept"].map(|key| settings.get(key).unwrap());
    assert_eq!(values, ["core", "yarn", "yarn", " a<c> "]);
    assert_eq!(settings.default_fs(), "hdfs://nn:9000");
}

#[test]
fn variables_expand_as_in_hadoop() {
    let path = std::env::var("PATH").unwrap();
    let user = whoami::username().unwrap();
    for (written, expanded) in [
        ("${a}/${b}", "1/1x"),
        ("${key${a}}", "nested"),
        ("${a}${unknown}${a}", "1${unknown}${a}"),
        ("${a}${it}", "${a}${it}"),
        ("${} ${a b} $a", "${} ${a b} $a"),
        ("${env.PATH}", &path),
        ("${env.PATH:-d}", &path),
        ("${env.NEWT_NEVER_SET-c}${env.NEWT_NEVER_SET:-d}", "cd"),
        ("${user.name}", &user),
    ] {
        let core = properties(&[("a", "1"), ("b", "${a}x"), ("key1", "nested"), ("it", written)]);
        assert_eq!(load(&[("core-site.xml", core)], &[]).unwrap().get("it"), Some(expanded), "{written}");
    }
    let cycle = properties(&[("a", "${b}"), ("b", "${a}")]);
    assert_says(load(&[("core-site.xml", cycle)], &[]), &["core-site.xml:2", "refer to each other"]);
}

#[test]
fn includes_are_spliced_in_and_bounded() {
    let core = site(
        "<xi:include href='more.xml'/>
         <xi:include href='gone.xml'><xi:fallback><property name='b' value='2'/></xi:fallback></xi:include>",
    );
    let settings = load(&[("core-site.xml", core), ("more.xml", properties(&[("a", "1")]))], &[]).unwrap();
    assert_eq!((settings.get("a"), settings.get("b")), (Some("1"), Some("2")));

    let including = |href: &str, times| {
        let core = site(&format!("<xi:include href='{href}'/>").repeat(times));
        load(&[("core-site.xml", core), ("more.xml", site(""))], &[])
    };
    assert_says(including("gone.xml", 1), &["core-site.xml:2", "gone.xml does not exist"]);
    assert_says(including("core-site.xml", 1), &["core-site.xml:2", "more than 16 deep"]);
    assert_says(including("more.xml", 300), &["more than 256 files"]);
    assert_says(including("http://localhost/x.xml", 1), &["only local files"]);
}

#[test]
fn bad_files_are_refused_with_their_place() {
    let hdfs = |text: String| load(&[("hdfs-site.xml", text)], &[]);
    assert_says(hdfs(site("<property>\n</name>")), &["hdfs-site.xml:3", "XML"]);
    assert_says(hdfs("<configuration>\n<property>".to_owned()), &["hdfs-site.xml:2", "XML"]);
    assert_says(hdfs("<html/>".to_owned()), &["hdfs-site.xml:1", "<configuration>"]);
    assert_says(hdfs(site(&" ".repeat(17 << 20))), &["hdfs-site.xml", "16 MiB"]);
    let nested = "<configuration>".repeat(100_000) + &"</configuration>".repeat(100_000);
    assert_says(hdfs(nested), &["hdfs-site.xml:1", "nest"]);
    assert_says(Settings::load(Path::new("/no/such/dir"), &[]), &["/no/such/dir"]);
}

#[test]
fn a_missing_resource_manager_names_the_directory_and_the_key() {
    let settings = load(&[], &[]).unwrap();
    let dir = settings.conf_dir().to_str().unwrap();
    assert_says(settings.resource_managers(), &[dir, "wildcard", "set yarn.resourcemanager.hostname "]);

    let managers = |overrides: &[(&str, &str)]| load(&[], overrides).unwrap().resource_managers();
    let host = ("yarn.resourcemanager.hostname", "rm");
    let web = "yarn.resourcemanager.webapp.address";
    assert_eq!(managers(&[host, (web, " web ")]).unwrap()[0].web_url, "http://web:8088");
    assert_says(managers(&[host, (web, "${typo}:8088")]), &["not a host and port"]);
    let ha = ("yarn.resourcemanager.ha.enabled", "true");
    assert_says(managers(&[host, ha]), &["set yarn.resourcemanager.ha.rm-ids"]);
    let ids = ("yarn.resourcemanager.ha.rm-ids", "a, b");
    assert_says(managers(&[host, ha, ids]), &["set yarn.resourcemanager.hostname.a"]);
}

#[test]
fn a_wildcard_or_missing_address_gets_the_host_of_another() {
    const HA: &str = "ha.enabled=true ha.rm-ids=a,b";
    for (given, expected, unstated) in [
        ("hostname=rm webapp.address=0.0.0.0:1", "http://rm:1 rm:8030", 1),
        ("hostname=rm webapp.address=[::]:1 scheduler.address=0.0.0.0:2", "http://rm:1 rm:2", 1),
        ("address=rm:8032", "http://rm:8088 rm:8030", 1),
        ("webapp.address=web:1", "http://web:1 web:8030", 1),
        ("hostname=rm address=other:1 scheduler.address=s:2", "http://rm:8088 s:2", 0),
        (
            &format!("{HA} hostname.a=x webapp.address.a=0.0.0.0:1 address.b=y:3 scheduler.address.b=y:2"),
            "http://x:1 x:8030, http://y:8088 y:2",
            1,
        ),
    ] {
        let given = given.split(' ').map(|it| format!("yarn.resourcemanager.{it}")).collect::<Vec<_>>();
        let settings = load(&[], &Vec::from_iter(given.iter().filter_map(|it| it.split_once('=')))).unwrap();
        let managers = settings.resource_managers().unwrap();
        let found =
            Vec::from_iter(managers.iter().map(|it| format!("{} {}", it.web_url, it.scheduler_address)));
        assert_eq!((&*found.join(", "), settings.unstated_scheduler_keys().len()), (expected, unstated));
    }
}
