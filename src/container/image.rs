//! Which image a name refers to now, so that the cache notices a moved tag.

use super::{Containers, Kind};

impl Containers {
    /// The id of the image that a service or a body would start from; `None` if it is not pulled.
    pub async fn get_image_id(
        &self,
        name: &str,
        is_service: bool,
    ) -> Result<Option<String>, String> {
        let kind = match is_service {
            true => self.kind_for_services().await?,
            false => self.kind_for_bodies().await?,
        };
        if kind == Kind::Kubernetes {
            return Err(format!("each node resolves the image {name} itself; pin it by digest"));
        }
        let arguments = ["image", "inspect", "--format={{.Id}}", "--", name];
        let id = self.engines.program(kind)?.ask(&arguments).await.ok();
        Ok(id.map(|id| id.trim().to_owned()).filter(|id| !id.is_empty()))
    }
}
