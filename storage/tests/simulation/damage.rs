//! Damage to communal storage, of the kinds that must lose nothing.

use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::world::World;

/// Overwrites checkpoints with garbage. Each is the newest when it is spoilt, so there is always an
/// older one, or the whole log.
pub(crate) async fn spoil_checkpoints(world: &World) {
    let mut last_spoilt = None;
    loop {
        world.pause(40_000).await;
        let newest = world.names_in("checkpoint").await.into_iter().max();
        if world.may_damage
            && newest > last_spoilt
            && let Some(name) = &newest
        {
            let path = Path::from(format!("checkpoint/{name}"));
            let objects = &world.communal.objects;
            objects.put(&path, "garbage".into()).await.unwrap();
            world.model.lock().count("damaged checkpoints");
            last_spoilt = newest;
        }
    }
}

/// Takes away the entry before the newest, and puts it back before a lease can expire.
pub(crate) async fn lose_entries(world: &World) {
    loop {
        world.pause(20_000).await;
        let names = world.names_in("log").await;
        if let [.., name, newest] = &names[..]
            && world.may_damage
            && name.parse::<u64>().unwrap() + 1 == newest.parse::<u64>().unwrap()
        {
            *world.communal.lost.lock() = Some(Path::from(format!("log/{name}")));
            world.pause(3000).await;
            *world.communal.lost.lock() = None;
        }
    }
}
