from .ag_ui import views as ag_ui
from .ai_sdk import views as ai_sdk
from .responses import views as responses

urlpatterns = [*ai_sdk.urlpatterns, *ag_ui.urlpatterns, *responses.urlpatterns]
