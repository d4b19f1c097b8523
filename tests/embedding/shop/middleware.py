from django.contrib.auth import get_user_model
from django.utils.decorators import async_only_middleware


def sync(get_response):
    def middleware(request):
        response = get_response(request)
        response["X-Sync"] = get_user_model().objects.count()
        return response

    return middleware


@async_only_middleware
def not_sync(get_response):
    async def middleware(request):
        response = await get_response(request)
        response["X-Async"] = await get_user_model().objects.acount()
        return response

    return middleware
