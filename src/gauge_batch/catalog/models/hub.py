"""Config files from the Hugging Face Hub, with the library's own cache, token and offline switch."""

import re
from pathlib import Path

from gauge_batch.catalog.models.config_json import QUANTISATION_FILE

WAIT_S = 5
REPO_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


class Unavailable(Exception):
    """Why a model's files could not be had."""


class Hub:
    """After one failure to connect, it reads the cache alone."""

    def __init__(self) -> None:
        self._cut_off = ""

    def files(self, repo: str) -> tuple[Path, Path | None]:
        """The model's config, and its `QUANTISATION_FILE` if it has one."""
        config = self._file(repo, "config.json") or self._file(repo, "params.json")
        if config is None:
            raise Unavailable(self._cut_off or "the Hugging Face Hub has no config.json under that name")
        return config, self._file(repo, QUANTISATION_FILE)

    def _file(self, repo: str, name: str) -> Path | None:
        # Imported here, so that a sheet of presets never pays for it.
        from httpx2 import HTTPError
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

        try:
            if not self._cut_off:
                # A download with no connection would try again for half a minute, and this does not.
                get_hf_file_metadata(hf_hub_url(repo, name), timeout=WAIT_S)
                return Path(hf_hub_download(repo, name, etag_timeout=WAIT_S))
        except errors.GatedRepoError:
            raise Unavailable("it is gated on the Hugging Face Hub; accept its terms there and set HF_TOKEN") from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise Unavailable("the Hugging Face Hub has no such model, or it is private and needs HF_TOKEN") from None
        except errors.OfflineModeIsEnabled:
            self._cut_off = "it is not in the Hugging Face cache, and HF_HUB_OFFLINE is set"
        except (HTTPError, OSError) as error:
            status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
            if status == 404:  # a mirror does not say whether it lacks the file or the model
                return None
            if status in (400, 401, 403):
                raise Unavailable(f"the Hugging Face Hub refused it ({status})") from None
            self._cut_off = f"it could not be fetched from the Hugging Face Hub ({type(error).__name__})"
        cached = try_to_load_from_cache(repo, name)
        return Path(cached) if isinstance(cached, str) else None
