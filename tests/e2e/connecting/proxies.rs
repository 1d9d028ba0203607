//! Which requests go through a proxy. A unit test has the forms of `NO_PROXY`.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::*;

/// Takes every CONNECT to `server`, whatever name it asks for, and keeps its head.
async fn tunnel(listener: TcpListener, server: SocketAddr, heads: Arc<Mutex<Vec<String>>>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        let heads = heads.clone();
        connections.spawn(async move {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await? > "\r\n".len() {}
            heads.lock().push(head);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await
        });
    }
}

#[tokio::test]
async fn a_proxy_is_used_where_go_would_use_it() {
    let (cluster, mut tasks) = (Cluster::shared().await, JoinSet::new());
    let remote = json!({"server": "https://api.corp.invalid:6443", "tls-server-name": "localhost"});
    for case in 0..4 {
        let (listener, heads) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
        let proxy = listener.local_addr().unwrap().to_string();
        tasks.spawn(tunnel(listener, cluster.address(), Arc::clone(&heads)));
        let with_login = format!("http://ada:p%40ss@{proxy}");
        let (server, environment, expected) = [
            (json!({}), [("HTTPS_PROXY", &*proxy), ("NO_PROXY", "")], None),
            (
                remote.clone(),
                [("HTTPS_PROXY", &proxy), ("NO_PROXY", "10.*,other.invalid,")],
                Some("api.corp.invalid:6443"),
            ),
            (remote.clone(), [("https_proxy", &with_login), ("no_proxy", "")], Some("Basic YWRhOnBAc3M=")),
            (
                json!({"proxy-url": format!("http://{proxy}")}),
                [("HTTPS_PROXY", ""), ("NO_PROXY", "*")],
                Some("CONNECT 127."),
            ),
        ][case]
            .clone();
        both_connect(cluster, kubeconfig(cluster, server, admin(cluster)), &environment).await;
        let heads = heads.lock();
        match expected {
            // kubectl makes one connection.
            Some(text) => assert!(heads.len() > 1 && heads.iter().all(|it| it.contains(text)), "{heads:?}"),
            None => assert_eq!(*heads, [""; 0]),
        }
    }
}

/// Takes every SOCKS5 request for a name to `server`, without a login, and keeps the name.
async fn socks(listener: TcpListener, server: SocketAddr, names: Arc<Mutex<Vec<Vec<u8>>>>) {
    let mut connections = JoinSet::new();
    while let Ok((mut client, _)) = listener.accept().await {
        let names = names.clone();
        connections.spawn(async move {
            let [_version, methods] = client.read_u16().await?.to_be_bytes();
            client.read_exact(&mut vec![0; methods.into()]).await?;
            client.write_all(&[5, 0]).await?;
            let _version_command_and_form = client.read_u32().await?;
            let mut name = vec![0; client.read_u8().await?.into()];
            client.read_exact(&mut name).await?;
            let _port = client.read_u16().await?;
            names.lock().push(name);
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
            tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await
        });
    }
}

#[tokio::test]
async fn a_socks_proxy_resolves_the_servers_name() {
    let (cluster, mut tasks) = (Cluster::shared().await, JoinSet::new());
    let (listener, names) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
    let proxy = format!("socks5://{}", listener.local_addr().unwrap());
    tasks.spawn(socks(listener, cluster.address(), Arc::clone(&names)));
    let server = json!({"server": "https://api.corp.invalid:6443", "tls-server-name": "localhost", "proxy-url": proxy});
    both_connect(cluster, kubeconfig(cluster, server, admin(cluster)), &[]).await;
    let names = names.lock();
    assert!(names.len() > 1 && names.iter().all(|name| name == b"api.corp.invalid"), "{names:?}");
}
